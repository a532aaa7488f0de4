// Haraka's Rspamd plugin, but with mailsift's fields on top of the header. In stored mail they are
// believed only above Haraka's Received field, where no sender can have put them.
// Save as plugins/mailsift.js, and write mailsift in place of rspamd in config/plugins.
'use strict'

const RESULTS = 'Authentication-Results'
const FIRST = -100 // among the plugins of a hook

exports.register = function () {
  this.inherits('haraka-plugin-rspamd')
  this.register_hook('data_post', 'rspamd_data_post')
  this.register_hook('queue', 'restore_results', FIRST)
  this.register_hook('queue_outbound', 'restore_results', FIRST)
}

exports.do_milter_headers = function ({ transaction }, { milter }) {
  const added = milter?.add_headers ?? {}
  for (const name of Object.keys(milter?.remove_headers ?? {})) transaction.remove_header(name)
  for (const [name, values] of Object.entries(added).reverse()) {
    for (const value of [values].flat().reverse()) transaction.add_leading_header(name, value)
  }
  transaction.notes.mailsift_results = added[RESULTS]
}

// If Haraka has results of its own, it has by now replaced all others with them.
exports.restore_results = function (next, { transaction }) {
  const ours = transaction?.notes.mailsift_results
  if (ours && !transaction.header.get_all(RESULTS).includes(ours)) {
    transaction.add_leading_header(RESULTS, ours)
  }
  next()
}
