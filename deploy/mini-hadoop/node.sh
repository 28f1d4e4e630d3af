# Starts one node of the mini-Hadoop, in the role given: master, standby, worker or edge.
set -euo pipefail
role=$1 host=${HOSTNAME%%.*}
[[ $role != standby || $FLAVOUR == secure ]] || exit 0

mkdir -p /etc/hadoop /var/log/hadoop /data
ln -sfn "/opt/conf/$FLAVOUR" /etc/hadoop/conf
if [[ $FLAVOUR == hadoop2 ]]; then
    ln -sfn /opt/extras/java8 /opt/java
    ln -sfn /opt/extras/hadoop2 /opt/hadoop/lib
fi

wait_for() { until "$@" >/dev/null 2>&1; do sleep 0.5; done; }
run() { HADOOP_CLASSPATH=/opt/hadoop/web HADOOP_CLIENT_OPTS=-Xmx512m hadoop "org.apache.hadoop.$1" "${@:2}"; }
daemon() { run "$1" >>"/var/log/hadoop/${1##*.}.log" 2>&1 & }

start_sshd() {
    install -d -o etl -m 700 /home/etl/.ssh
    install -o etl /shared/id_ed25519.pub /home/etl/.ssh/authorized_keys
    mkdir -p /run/sshd
    /usr/sbin/sshd -h "/shared/$host.key"
}

first_start() {
    run hdfs.server.namenode.NameNode -format -nonInteractive >/var/log/hadoop/format.log 2>&1
    [[ $FLAVOUR != secure ]] || cp -r /data/name /shared/name
}

case $role in
master)
    [[ -e /shared/keys-made ]] || bash /opt/secrets.sh
    [[ $FLAVOUR != secure ]] || { krb5kdc && kinit -kt /shared/hadoop.keytab "hadoop/$HOSTNAME"; }
    touch /shared/keys-made
    start_sshd
    [[ -e /data/name ]] || first_start
    touch /shared/formatted
    daemon hdfs.server.namenode.NameNode
    daemon yarn.server.resourcemanager.ResourceManager
    if [[ $FLAVOUR == secure ]]; then
        wait_for curl --insecure "https://$HOSTNAME:9871"
        wait_for run hdfs.tools.DFSHAAdmin -transitionToActive --forceactive nn1
        wait_for run yarn.client.cli.RMAdminCLI -transitionToActive --forceactive rm1
    else
        wait_for curl "http://$HOSTNAME:9870"
    fi
    wait_for hdfs dfs -mkdir -p /user/etl /data /spark-logs /staging/history/done_intermediate /tmp
    hdfs dfs -chown etl /user/etl /data
    hdfs dfs -chmod 1777 /spark-logs /staging /staging/history/done_intermediate /tmp
    daemon mapreduce.v2.hs.JobHistoryServer
    ;;
standby)
    wait_for test -e /shared/formatted
    [[ -e /data/name ]] || cp -r /shared/name /data/name
    kinit -kt /shared/hadoop.keytab "hadoop/$HOSTNAME"
    daemon hdfs.server.namenode.NameNode
    daemon yarn.server.resourcemanager.ResourceManager
    ;;
worker)
    tc qdisc replace dev eth0 root tbf rate "${LINK_MBIT}mbit" burst 512kb latency 50ms
    # The probe's disk test needs a folder on the data disk that its user may write to.
    chmod 1777 /data
    mkdir -p /data/dfs /data/yarn
    wait_for test -e /shared/keys-made
    start_sshd
    daemon hdfs.server.datanode.DataNode
    daemon yarn.server.nodemanager.NodeManager
    ;;
edge)
    for command in troika:troika_tuner troika-agent:troika_agent; do
        printf '#!/usr/bin/python3\nfrom %s.cli import main\nmain()\n' "${command#*:}" >"/usr/local/bin/${command%:*}"
        chmod +x "/usr/local/bin/${command%:*}"
    done
    printf '/opt/checkout/%s\n' lib sim agent tuner >/usr/lib/python3/dist-packages/troika.pth
    mkdir -p /opt/jobs /etc/spark
    ln -sfn /opt/conf/spark /etc/spark/conf
    cp /opt/hadoop/lib/hadoop-mapreduce-examples-*.jar /opt/jobs/examples.jar
    cp /opt/checkout/examples/*.py /opt/jobs/
    wait_for test -e /shared/keys-made
    install -d -o etl -m 700 /home/etl/.ssh
    install -o etl -m 600 /shared/id_ed25519 /shared/known_hosts /home/etl/.ssh/
    ;;
esac
if [[ $role == edge && ${SYSTEMD:-} ]]; then
    # systemd keeps its services in control groups below the container's own, which Docker mounts read-only.
    for groups in /sys/fs/cgroup /sys/fs/cgroup/systemd; do
        ! mountpoint -q "$groups" || mount -o remount,bind,rw "$groups"
    done
    container=docker exec /lib/systemd/systemd --unit=basic.target
fi
exec sleep infinity
