# Files what mailsift calls spam into Junk, unless the user's own rules have filed it.
# Save as /etc/dovecot/mailsift.sieve.
require ["fileinto", "mailbox"];

if header :contains "X-Spam-Flag" "YES" {
    fileinto :create "Junk";
    stop;
}
