"""What is known: the causes, and the rules that recognise them."""
