"""What any of the work needs: errors, progress, safe files, digests, devices and threads."""
