package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// urlParts are the scheme, the user with the password, and the rest.
var urlParts = regexp.MustCompile(`(?s)^(postgres(?:ql)?://)([^/?#@]*@)?(.*)$`)

// passwordOption reaches to the end, since a password may hold an ampersand by mistake.
var passwordOption = regexp.MustCompile(`(?is)[?&](ssl)?password=.*`)

// Describe names a URL's database for people, with no secret. Its error, which
// has none either, says why Open would refuse the URL.
func Describe(url string) (string, error) {
	config, err := parse(url)
	if err != nil {
		return "", err
	}
	return describe(config), nil
}

func describe(config *pgxpool.Config) string {
	c := config.ConnConfig
	return fmt.Sprintf("PostgreSQL database %s at %s", cmp.Or(c.Database, c.User), net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))))
}

func parse(url string) (*pgxpool.Config, error) {
	const escape = "write @ as %40, / as %2F, ? as %3F, # as %23, & as %26 and % as %25, or put the password in PGPASSWORD"
	parts := urlParts.FindStringSubmatch(url)
	switch {
	case parts == nil:
		return nil, errors.New("the store is not a PostgreSQL URL: write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	case strings.Contains(parts[3], "@"): // a part of the password would pass for a host or a database, and be shown
		return nil, errors.New("the store's URL has a reserved character in a name or a password: " + escape)
	case strings.Contains(parts[3], "?pool_") || strings.Contains(parts[3], "&pool_"):
		return nil, errors.New("the store's URL has a pool_ option, but Peeklock sizes its own pools: leave it out")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The driver's error quotes the URL, so ask it about one with no secret.
		if _, err := pgxpool.ParseConfig(parts[1] + passwordOption.ReplaceAllString(parts[3], "")); err != nil {
			return nil, fmt.Errorf("the store's URL is not valid: %w", err)
		}
		return nil, errors.New("the store's URL is not valid in its user, its password or an option after that: " + escape)
	}
	c := config.ConnConfig
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, answerTime)
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "peeklock")
	if c.ValidateConnect == nil {
		c.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // of several hosts, the primary
	}
	return config, nil
}
