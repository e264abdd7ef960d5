"""What a dry run does to tests: it mutes their assertions after a launch, and reports them as compiled-only."""
