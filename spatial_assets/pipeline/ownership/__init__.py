"""Hand a project's files and tables to another ledger: the commands `move` and `take-over`."""
