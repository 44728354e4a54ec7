"""What a results folder holds: runs, studies, journals and experiments."""
