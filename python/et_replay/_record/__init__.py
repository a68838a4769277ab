"""The Python side of the recorder, which runs in the job's process."""
