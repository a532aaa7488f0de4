# Shows mailsift the mail that your users send, with [milter] in mailsift.toml. Run these as root.
#
# Only for ports that demand a login. For port 465, repeat them with its name in master.cf.
# main.cf's smtpd_milters is copied. If master.cf gives the port its own list, add to that instead.
# While mailsift is down, users' mail is deferred: it would leave unsigned.

ours='{ inet:127.0.0.1:11332, default_action=tempfail }'
postconf -e "outgoing_milters = $(postconf -h smtpd_milters) $ours"
postconf -P 'submission/inet/smtpd_milters=$outgoing_milters'
postfix reload
