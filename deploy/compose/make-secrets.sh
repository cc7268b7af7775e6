#!/bin/sh
# usage: make-secrets.sh [NAME...]
# Makes ./secrets for compose.yaml: an authority, a certificate that is good for localhost
# and each host NAME, a token and Valkey's password. Run again, it renews the certificate.
set -eu
cd "$(dirname "$0")"
names=DNS:localhost,IP:127.0.0.1,DNS:kilnd,DNS:valkey
for name; do names=$names,DNS:$name; done

# The directory keeps other users out. The containers' users must read what is inside it.
install -d -m 700 secrets
cd secrets
umask 022
mkdir -p tls

certify() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@"; }

[ -f ca.key ] || certify -days 3650 -subj "/CN=Kiln authority" -keyout ca.key -out tls/ca.crt
certify -days 825 -subj /CN=kilnd -CA tls/ca.crt -CAkey ca.key -keyout tls/tls.key \
  -out tls/tls.crt -addext "subjectAltName=$names" -addext basicConstraints=CA:FALSE
chmod 644 tls/tls.key
for file in tokens valkey-password; do
  [ -f $file ] || openssl rand -hex 32 >$file
done
