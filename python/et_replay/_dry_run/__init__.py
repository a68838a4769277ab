"""What a dry run replaces in the job's process."""
