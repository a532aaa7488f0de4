# Turns moves into and out of Junk into lessons. Save as /etc/dovecot/mailsift-learn.sieve.
require ["copy", "environment", "imapsieve", "special-use", "variables",
         "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

if environment :matches "imap.user" "*" { set "user" "${1}"; }
if environment :matches "imap.mailbox" "*" { set "to" "${1}"; }

if string "${to}" "Junk" {
    # For an APPEND, Dovecot gives the destination as the source.
    if anyof (environment "imap.cause" "APPEND",
              not environment "vnd.dovecot.mailbox-from" "Junk") {
        pipe :copy "mailsift-learn" ["spam", "${user}"];
    }
    stop;
}

# Mail that is thrown away, or sorted within Junk, has not been rescued. The usual such moves end
# here, and mailsift knows what those folders are called in other clients and languages.
if string :matches "${to}" ["INBOX.*", "INBOX/*"] { set "name" "${1}"; } else { set "name" "${to}"; }
if anyof (
    string :comparator "i;ascii-casemap" :matches "${name}"
        ["Trash", "Trash.*", "Trash/*", "Deleted Items", "Deleted Messages",
         "Junk", "Junk.*", "Junk/*", "Spam"],
    specialuse_exists "${to}" "\\Trash",
    specialuse_exists "${to}" "\\Junk"
) {
    stop;
}
pipe :copy "mailsift-learn" ["ham", "${user}", "${to}"];
