"""What passes between a process that scans and the reader.

The reader's standard input is a socket, on which a connection comes for each message. On that
goes a line with a file's format and size, and then the file. Lines of JSON come back, and one of
the marks below. A connection that ends before DONE or DIED is no fault of the file.
"""

DONE = b"\0"  # the next file may follow
DIED = b"\1"  # the file ran into a cap or crashed its parser; the next needs a new connection
FAILED = b"\2"  # the reader is at fault; why follows, and then the end of the connection
OFFICE = b"o"  # comes with a connection on which Office files will follow
