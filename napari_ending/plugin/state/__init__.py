"""What the user is working on, and what each of their actions does to it."""
