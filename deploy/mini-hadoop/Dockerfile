# One image for every node of the mini-Hadoop. `python -m deploy.prepare` fills build/ first.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# A base that has the packages needs no network. netperf is in non-free.
COPY packages.txt /tmp/
RUN dpkg -s $(cat /tmp/packages.txt) >/dev/null 2>&1 || { \
        sed -i 's/^Components: main$/& non-free/' /etc/apt/sources.list.d/debian.sources && \
        apt-get update && \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(cat /tmp/packages.txt) && \
        rm -rf /var/lib/apt/lists; }

# The network has no name server, and each lookup that tries one stalls a daemon for ten seconds.
RUN sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf && \
    rm -f /etc/ssh/ssh_host_* && \
    ln -s /usr/lib/jvm/java-17-openjdk-* /opt/java && \
    useradd --create-home --shell /bin/bash --password '*' etl

COPY build/image/ /opt/
COPY krb5.conf /etc/
COPY node.sh secrets.sh /opt/
ENV JAVA_HOME=/opt/java HADOOP_HOME=/opt/hadoop HADOOP_CONF_DIR=/etc/hadoop/conf LANG=C.UTF-8 \
    SPARK_HOME=/opt/extras/pyspark SPARK_CONF_DIR=/etc/spark/conf \
    PATH=/opt/hadoop/bin:/opt/extras/pyspark/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENTRYPOINT ["bash", "/opt/node.sh"]
