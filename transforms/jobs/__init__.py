"""What a job over many uploads needs: its pool, its attempts and its cost."""
