"""A build's job, and the files in which its rows wait between stages."""
