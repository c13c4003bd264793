package pgcopy

import (
	"bytes"
	"net/netip"
)

// The server has its own numbers for the address families.
const familyIPv4, familyIPv6 = 2, 3

func parseInet(dst, text []byte) ([]byte, error) {
	var prefix netip.Prefix
	switch {
	case bytes.IndexByte(text, '%') >= 0:
	case bytes.IndexByte(text, '/') >= 0:
		prefix, _ = netip.ParsePrefix(view(text))
	default:
		address, _ := netip.ParseAddr(view(text))
		prefix = netip.PrefixFrom(address, address.BitLen())
	}
	if !prefix.IsValid() {
		return dst, ErrAskServer
	}
	address, family, size := prefix.Addr().As16(), byte(familyIPv6), byte(16)
	if prefix.Addr().Is4() {
		family, size = familyIPv4, 4
	}
	return append(append(dst, 0, 0, 0, 4+size, family, byte(prefix.Bits()), 0, size), address[16-size:]...), nil
}
