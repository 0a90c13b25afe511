"""Learning from the decisions of moderators, with the networks left as they are."""
