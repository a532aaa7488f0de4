# Runs before each user's own rules. Save as /etc/dovecot/mailsift-ban.sieve.
require ["fileinto", "mailbox"];

# What the admin has banned goes to Junk, whatever those rules say.
if header :contains "X-Spam-Banned" "YES" {
    fileinto :create "Junk";
    stop;
}
