package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualsWorkflowsRunAsWritten(t *testing.T) {
	whole := regexp.MustCompile("(?s)```json\n\\{\"definition\": \\{(.*?)\\}\\}\n```").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/logic-apps.md"))), -1)
	if len(whole) != 2 {
		t.Fatalf("the page has %d whole workflows", len(whole))
	}
	prices := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if string(must(io.ReadAll(r.Body))) != `{"item":"tea"}` {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, "3 euros")
	}))
	t.Cleanup(prices.Close)
	t.Setenv("APPSETTING_PriceUrl", prices.URL)
	sh := startWorkflows(t, map[string]string{"hello": whole[0][1], "price": whole[1][1]})

	for _, c := range []struct {
		workflow, body, want string
		status               int
	}{
		{"hello", `{"name": "Ann"}`, "Hello, Ann", http.StatusOK},
		{"price", `{"item":"tea"}`, "3 euros", http.StatusOK},
		{"price", `{"item":"time"}`, "No price: BadRequest", http.StatusBadGateway},
	} {
		request := must(http.NewRequestWithContext(sh.ctx, http.MethodPost, sh.ok("workflow url", c.workflow).word(), strings.NewReader(c.body)))
		request.Header.Set("Content-Type", "application/json")
		answer, err := prices.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		got := string(must(io.ReadAll(answer.Body)))
		if _ = answer.Body.Close(); got != c.want || answer.StatusCode != c.status {
			t.Errorf("%s with %s: got %d %q", c.workflow, c.body, answer.StatusCode, got)
		}
	}
	sh.until("1 succeeded, 1 failed", "workflow show price")
}
