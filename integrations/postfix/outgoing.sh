# Shows mailsift the mail that your users send. For the route of after-queue.cf, whose two services
# it uses, and with [outgoing] in mailsift.toml. Run these commands as root.
#
# Only for ports that demand a login. For port 465, repeat them with its name in master.cf.
# While mailsift is down, this mail waits in the queue. The third option tells mailsift the login.

postconf -P 'submission/inet/content_filter=mailsift:[127.0.0.1]:10027'
postconf -P 'submission/inet/receive_override_options=no_address_mappings'
postconf -P 'submission/inet/smtpd_sasl_authenticated_header=yes'
postfix reload
