"""The `miaudit` command. A subcommand imports what it needs when it runs, so help is quick."""
