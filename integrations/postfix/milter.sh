# mailsift as a Postfix milter. Run these commands as root.
#
# Only port 25 is filtered: mail from submission ports and from sendmail is left alone.
# The milters in main.cf's smtpd_milters, such as OpenDKIM, go first. Their list is copied, so
# run this again after you change it.
# While mailsift is down, senders retry: mail let past would keep its sender's own verdict.

ours='{ inet:127.0.0.1:11332, default_action=tempfail }'
service=smtp/inet
if postconf -Fh smtp/inet/command | grep -q '^postscreen'; then service=smtpd/pass; fi
if postconf -Ph "$service/smtpd_milters" 2>/dev/null | grep -qvxF -e '$incoming_milters' -e ''; then
    echo "master.cf gives $service its own smtpd_milters. Add this to them: $ours" >&2
    false
else
    postconf -e "incoming_milters = $(postconf -h smtpd_milters) $ours"
    postconf -P "$service/smtpd_milters=\$incoming_milters"
    postfix reload
fi
