# Files what mailsift calls spam into Junk. Save as /etc/dovecot/mailsift.sieve.
require ["fileinto", "mailbox"];

if header :contains "X-Spam-Flag" "YES" {
    fileinto :create "Junk";
    stop;
}
