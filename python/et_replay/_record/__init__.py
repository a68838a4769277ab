"""The recorder's part in the job's own process."""
