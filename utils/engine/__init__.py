"""Plans and runs the scoring of any task, through the contract in ``interfaces``."""
