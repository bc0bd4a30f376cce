#!/usr/bin/env bash
# hosts-testbed.sh COMMAND...: runs a command on the host `login` of a private network, with two more hosts on it.
#
# The hosts, alpha and beta, are namespaces. Each has its own address, name, shared memory and /var/tmp, and
# they share all other files. `ssh HOST LINE` runs a line there, with a fresh environment. Nothing outside the
# network can be reached, and everything ends with the command. Root is not needed where users may make namespaces.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

readonly NET=192.0.2 TOOLS=/run/testbed
readonly APART=(--net --uts --ipc --mount)

if (($$ != 1)); then
    exec unshare --map-root-user "${APART[@]}" --pid --fork --kill-child --mount-proc "$0" "$@"
fi

# add_host NAME NUMBER
add_host() {
    unshare "${APART[@]}" bash -c "hostname $1; mount -t tmpfs none /dev/shm; mount -t tmpfs none /var/tmp
        touch $TOOLS/$1.up; exec sleep infinity" &>/dev/null &
    until [[ -e $TOOLS/$1.up ]]; do
        kill -0 $!
        sleep 0.01
    done
    echo $! >"$TOOLS/$1.pid"
    echo "$NET.$2 $1" >>/etc/hosts
    ip link add "$1" master switch up type veth peer name eth0 netns "$(<"$TOOLS/$1.pid")"
    # shellcheck disable=SC2029 # The address is to be filled in here.
    ssh "$1" "ip link set lo up && ip address add $NET.$2/24 dev eth0 && ip link set eth0 up"
}

mount -t tmpfs none /run
mkdir -p $TOOLS/{bin,tmp}
printf '%s\n' "127.0.0.1 localhost" "$NET.1 login" >$TOOLS/hosts
mount --bind $TOOLS/hosts /etc/hosts
hostname login
ip link set lo up
ip link add switch up type bridge
ip address add $NET.1/24 dev switch

cat >$TOOLS/bin/ssh <<SCRIPT
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
first=\$(cat "$TOOLS/\$1.pid" 2>/dev/null) || { echo "ssh: Could not resolve hostname \$1" >&2; exit 255; }
exec env -i PATH=$TOOLS/bin:/usr/bin:/bin:/usr/sbin:/sbin HOME=/ TMPDIR=/var/tmp \\
    nsenter --target "\$first" --net --uts --ipc --mount setsid --wait bash -c "\${*:2}"
SCRIPT
chmod +x $TOOLS/bin/ssh
PATH=$TOOLS/bin:$PATH

add_host alpha 2
add_host beta 3
# Open MPI names its folders by host and process id, which every such network would have in common.
TMPDIR=$TOOLS/tmp MSAFLOW_TEST_HOSTS=$TOOLS "$@"
