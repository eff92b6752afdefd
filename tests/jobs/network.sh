# Words for laying out a network. Only for pid 1 of fresh namespaces, so that the real host is never changed.
[ $$ = 1 ] || { echo "not in namespaces of our own" >&2; exit 99; }

printf 'nameserver 127.0.0.1\n' >resolv.conf
mount --bind resolv.conf /etc/resolv.conf
: >hosts
mount --bind hosts /etc/hosts
ip link set lo up
hostname testhost

# own_name_is [ADDRESS]: without an address, the host name does not resolve.
own_name_is() { printf '127.0.0.1 localhost\n%s\n' "${1:+$1 testhost}" >hosts; }

blank_host_name() { python -c 'import socket; socket.sethostname("")'; }

# adapter NAME ADDRESS/PREFIX
adapter() {
  ip link add "$1" type veth peer name "peer-$1"
  for name in "$1" "peer-$1"; do
    echo 1 >"/proc/sys/net/ipv6/conf/$name/disable_ipv6"
    ip link set "$name" up
  done
  ip address add "$2" dev "$1"
}

# Local addresses are looked up before any rule, unless that lookup is moved back.
_rules_first() { ip rule add pref 100 lookup local && ip rule del pref 0; }

# refuse ADDRESS: it can still be bound, but not dialled.
refuse() { _rules_first && ip rule add pref 10 to "$1" prohibit; }

# swallow ADDRESS ADAPTER: packets to it leave for a neighbour that does not exist.
swallow() {
  _rules_first
  ip route add "$1" dev "$2" table 7
  ip neighbour add "$1" lladdr 02:00:00:00:00:07 dev "$2"
  ip rule add pref 10 to "$1" lookup 7
}

own_name_is 127.0.0.1

# nodes ADAPTER...: one node for each, named node0 and so on, at 10.88.0.1 and so on. We are at 10.88.0.254.
nodes() {
  mount -t tmpfs tmpfs /run
  ip link add switch type bridge
  ip address add 10.88.0.254/24 dev switch
  ip link set switch up
  NODES=$(seq 0 $(($# - 1)))
  for n in $NODES; do echo "10.88.0.$((n + 1)) node$n" >>hosts; done
  for n in $NODES; do
    ip netns add "node$n"
    ip link add "port$n" type veth peer name "$1" netns "node$n"
    ip link set "port$n" master switch up
    ip -n "node$n" address add "10.88.0.$((n + 1))/24" dev "$1"
    ip -n "node$n" link set "$1" up
    ip -n "node$n" link set lo up
    cp hosts "hosts$n"
    shift
  done
}

# each_calls_itself ADDRESS: as Debian does with 127.0.1.1. The names of the other nodes stay right.
each_calls_itself() {
  local edited # Written in place, since a node may have the file mounted.
  for n in $NODES; do edited=$(sed "s/.* node$n\$/$1 node$n/" "hosts$n") && echo "$edited" >"hosts$n"; done
}

# on N COMMAND: runs a line of shell on that node, with $NODE set.
on() {
  NODE=$1 ip netns exec "node$1" unshare --uts --mount \
    bash -c "hostname node$1; mount --bind '$PWD/hosts$1' /etc/hosts; $2"
}

# hold N PORT: a program on that node listens there, and never answers.
hold() {
  on "$1" "exec python -c 'import socket, time; s = socket.create_server((\"\", $2)); print(flush=True); time.sleep(1e5)'" \
    >"holding$1-$2" 2>&1 &
  until [ -s "holding$1-$2" ]; do sleep 0.05; done
}

export -f on
