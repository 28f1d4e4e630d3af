# Runs a job's command in a YARN container, and sees that all that it starts ends by the time limit.
# launcher.py puts the assignments of the variables above this text.

# call URLS METHOD PATH QUERY [BODY]: asks the first of the servers that answers.
call() {
    local url
    for url in $1; do
        curl --fail --silent --location --globoff --noproxy '*' --connect-timeout 3 --max-time "${patience:-20}" \
            --request "$2" --header 'Accept: application/json' --header 'Content-Type: application/json' \
            --header 'X-XSRF-Header: troika' ${5:+--data "$5"} "$url$3?user.name=$user&$4" && return
    done
    return 1
}

# The exit status is left as a folder's name, because a command's own output may hold secrets.
finish() {
    call "$name_nodes" PUT "$folder/exit-$1" op=MKDIRS >/dev/null
    exit "$1"
}

# The ResourceManager enforces a lifetime whoever else dies. An application that cannot be given one is killed.
bounded=" $launcher "
bound_new_applications() {
    local id query="applicationTags=$tag&states=SUBMITTED,ACCEPTED,RUNNING&deSelects=resourceRequests"
    for id in $(call "$managers" GET "$apps" "$query" | grep -o '"id": *"application_[0-9_]*"' | cut -d'"' -f4); do
        [[ $bounded == *" $id "* ]] && continue
        if call "$managers" PUT "$apps/$id/timeout" "" "$lifetime" ||
            call "$managers" PUT "$apps/$id/state" "" '{"state":"KILLED"}'; then
            bounded+="$id "
        fi >/dev/null
    done
}

apps=/ws/v1/cluster/apps
export PATH="${HADOOP_HOME:+$HADOOP_HOME/bin:}${JAVA_HOME:+$JAVA_HOME/bin:}$PATH:/usr/local/bin:/usr/bin:/bin"
umask 077
command -v curl >/dev/null || { echo "Troika's launcher needs curl on the workers." >&2; exit 126; }

# The time left is read from the ResourceManager, so that this host's clock does not matter.
call "$managers" PUT "$apps/$launcher/timeout" "" "$own_lifetime" >/dev/null
left=$(call "$managers" GET "$apps/$launcher/timeouts/LIFETIME" "" | grep -o '"remainingTimeInSeconds": *[0-9]*')
left=$((${left##*:} + 0 - grace))
((left > 0)) || finish 124

# A driver that ignores -D still reads mapred-site.xml, so the tag and the queue go there.
mkdir conf work || finish 126
for file in "${HADOOP_CONF_DIR:-/etc/hadoop/conf}"/*; do
    [[ ${file##*/} == mapred-site.xml ]] || ln -s "$file" conf/
done
printf '%s' "$mapred_site" >conf/mapred-site.xml || finish 126
export HADOOP_CONF_DIR="$PWD/conf" YARN_CONF_DIR="$PWD/conf"
# As an argument, the command and its environment would show in every user's process list.
printf '%s' "$command" >command.sh || finish 126
cd work || finish 126
if [[ $has_files ]]; then
    patience=$left call "$name_nodes" GET "$folder/files.tar" op=OPEN | tar -x --no-same-owner || finish 126
fi

timeout --foreground --kill-after=2 "$left" bash ../command.sh </dev/null &
driver=$!
(while sleep 1; do bound_new_applications; done) &
watcher=$!
wait "$driver"
status=$?
kill "$watcher"
bound_new_applications
finish "$status"
