"""mailsift: a spam filter for people who run their own mail."""
