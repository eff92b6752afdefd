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
