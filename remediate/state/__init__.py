"""What is known of a running command: a fold over its events. It reads no clock and touches nothing."""
