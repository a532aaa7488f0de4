"""Runs on a `Machine`, with its own Python: mailhost.py FUNCTION ARGUMENT..."""

import imaplib
import json
import smtplib
import sys


def send(recipient, subject, text, sender="a@example.net"):
    with smtplib.SMTP("127.0.0.1", 25, "mail.example.net", 60) as client:
        head = f"From: {sender}\r\nTo: {recipient}\r\nSubject: {subject}\r\n"
        client.sendmail(sender, recipient, f"{head}\r\n{text}\r\n")


def submit(login, recipient, subject):
    with smtplib.SMTP("127.0.0.1", 587, "desk.example.test", 60) as client:
        client.login(login, "secret")
        client.sendmail(login, recipient, f"From: {login}\r\nSubject: {subject}\r\n\r\nHello\r\n")


def imap(login, folder):
    client = imaplib.IMAP4("127.0.0.1")
    client.login(login, "secret")
    assert client.select(folder)[0] == "OK"
    return client


def find(login, folder, subject):
    client = imap(login, folder)
    numbers = client.search(None, "SUBJECT", subject)[1][0].split()
    return [client.fetch(number, "BODY.PEEK[]")[1][0][1].decode() for number in numbers]


def move(login, folder, subject, to):
    client = imap(login, folder)
    (number,) = client.uid("SEARCH", "SUBJECT", subject)[1][0].split()
    assert client.uid("MOVE", number, to)[0] == "OK"


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
