# Makes this cluster's own SSH keys and, for FLAVOUR=secure, its CA and its Kerberos realm. Runs on the master, once.
set -euo pipefail
cd /shared
hosts=(master standby worker1 worker2)

ssh-keygen -q -t ed25519 -N '' -f id_ed25519
for host in "${hosts[@]}"; do
    ssh-keygen -q -t ed25519 -N '' -f "$host.key"
    echo "$host.mini.test $(cat "$host.key.pub")" >>known_hosts
done
[[ $FLAVOUR == secure ]] || exit 0

names=$(printf 'DNS:%s.mini.test,' "${hosts[@]}")
openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj '/CN=Mini-Hadoop CA' -keyout ca.key -out ca.pem \
    -addext keyUsage=critical,keyCertSign
openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=mini.test -keyout server.key -out server.pem \
    -CA ca.pem -CAkey ca.key -addext "subjectAltName=${names%,}" -addext basicConstraints=CA:FALSE
openssl pkcs12 -export -in server.pem -inkey server.key -out server.p12 -passout pass:mini-hadoop
keytool -importcert -noprompt -file ca.pem -keystore trust.jks -storetype jks -storepass mini-hadoop
openssl rand -hex 32 >cookie.secret

printf '[realms]\nMINI.TEST = {\nmax_renewable_life = 7d\n}\n' >/etc/krb5kdc/kdc.conf
kdb5_util create -s -P "$(openssl rand -hex 16)"
principal() {
    kadmin.local addprinc -randkey "${@:3}" "$1"
    kadmin.local ktadd -k "$2" "$1"
}
for host in "${hosts[@]}"; do
    principal "hadoop/$host.mini.test" hadoop.keytab
    principal "HTTP/$host.mini.test" hadoop.keytab
done
principal etl etl.keytab
# Its tickets run out within one trial.
principal etl/brief brief.keytab -maxlife 30s -maxrenewlife 0s
chown etl etl.keytab brief.keytab
