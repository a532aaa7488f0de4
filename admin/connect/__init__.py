"""`mailsift setup --apply` and `--undo`: connecting this host's Postfix and Dovecot."""
