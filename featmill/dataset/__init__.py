"""What `featmill.open` gives, and the commands that look into it. Nothing here imports Beam."""
