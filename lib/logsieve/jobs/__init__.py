"""A folder for each job, and the files that all jobs share."""
