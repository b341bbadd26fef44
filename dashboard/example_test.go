package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/dashboard"
)

func ExampleNew() {
	client, err := levee.Open("memory://", levee.ClientOptions{})
	if err != nil {
		panic(err)
	}
	defer client.Close()

	admin := http.NewServeMux() // serve it on a private listener
	admin.Handle("/debug/levee/", dashboard.New(client))

	page := httptest.NewRecorder()
	admin.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/debug/levee/", nil))
	fmt.Println(page.Code, page.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
