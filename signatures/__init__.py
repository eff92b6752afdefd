"""The causes of failure, and the rules that recognise them."""
