package admin

import (
	"fmt"
	"net/url"
	"strconv"
)

// page is the part of a list that a request asks for.
type page struct{ skip, top int }

func (c *call) page() (page, error) {
	p, query := page{top: defaultPageSize}, c.r.URL.Query()
	for _, option := range []string{"$filter", "$orderby"} {
		if query.Get(option) != "" {
			return p, unsupported(option, "List all entities, which come in name order.")
		}
	}
	for _, option := range []struct {
		name  string
		value *int
		least int64
	}{{"$skip", &p.skip, 0}, {"$top", &p.top, 1}} {
		if text := query.Get(option.name); text != "" {
			n, err := strconv.ParseInt(text, 10, 32)
			if err != nil || n < option.least {
				return p, badRequest("%s is '%.30s'. Use a whole number of %d or more.", option.name, text, option.least)
			}
			*option.value = int(n)
		}
	}
	return p, nil
}

// limit is how many items to fetch: one more than fit shows that there is a next page.
func (p page) limit() int { return min(p.top, maxPageSize) + 1 }

// cut drops the item past the page's end. It does not shorten a page that is too
// large, because the Go and .NET clients take a short page for the last.
func cut[T any](p page, items []T) (_ []T, more bool, _ error) {
	switch {
	case len(items) > p.top:
		return items[:p.top], true, nil
	case len(items) > maxPageSize:
		return nil, false, badRequest("A page holds at most %d items. Ask for a smaller one with $top.", maxPageSize)
	}
	return items, false, nil
}

// link is the address of a page of the requested list.
func (c *call) link(p page) string {
	return fmt.Sprintf("%s%s?$skip=%d&$top=%d&api-version=%s", c.origin(), c.r.URL.EscapedPath(), p.skip, p.top, c.apiVersion())
}

func (p page) next() page { return page{p.skip + p.top, p.top} }

// apiVersion is the request's, ready for a link.
func (c *call) apiVersion() string {
	if version := c.r.URL.Query().Get("api-version"); version != "" && len(version) <= len("2006-01-02-preview") {
		return url.QueryEscape(version)
	}
	return "2021-05"
}
