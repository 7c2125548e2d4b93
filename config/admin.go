package config

import (
	"net"
	"strconv"
	"strings"
)

// DefaultAdmin is where the admin API listens, and where the commands look for it.
const DefaultAdmin = "127.0.0.1:9797"

func admin(b *block) Admin {
	admin := Admin{Listen: DefaultAdmin}
	if b == nil {
		return admin
	}
	defer b.close()
	b.holdsSecrets = true
	admin.Token = b.name("token")
	if listen := b.name("listen"); listen != "" {
		admin.Listen = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(listen), "http://"), "/")
		_, port, err := net.SplitHostPort(admin.Listen)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
			b.invalid("listen", `It must be a host and port, such as "127.0.0.1:9797".`)
		}
	}
	return admin
}
