"""Who may do what: the rule for each route, credentials, and the checkpoint that applies them."""
