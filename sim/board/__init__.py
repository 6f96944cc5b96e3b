"""Times measured on boards: the published ones and the user's own, beside predictions and fitted to."""
