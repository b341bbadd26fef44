package opaqueid_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/leveecache/levee/opaqueid"
)

func Example() {
	// A real key comes from the environment or a secret store.
	const key = "03b497d599ad043cb34b86c57c9fba45956ede85d2c27a95cc724f0390c98569"
	products, err := opaqueid.New("product", key)
	if err != nil {
		log.Fatal(err)
	}

	token := products.Encode(42)
	fmt.Println(token)
	fmt.Println(products.Decode(token))
	fmt.Println(products.Decode("ZWCDooSd8nNyV4OPg_yUow"))
	// Output:
	// YWCDooSd8nNyV4OPg_yUow
	// 42 <nil>
	// 0 opaqueid: invalid token
}

// One key serves every table, and the scope keeps their tokens apart.
func ExampleNew_scopes() {
	key := opaqueid.GenerateKey()
	products, err := opaqueid.New("product", key)
	if err != nil {
		log.Fatal(err)
	}
	orders, err := opaqueid.New("order", key)
	if err != nil {
		log.Fatal(err)
	}

	_, err = orders.Decode(products.Encode(42))
	fmt.Println(errors.Is(err, opaqueid.ErrInvalidToken))
	// Output: true
}

// Published links keep working for as long as their key stays in the ring.
func ExampleNew_rotation() {
	old, next := opaqueid.GenerateKey(), opaqueid.GenerateKey()
	before, err := opaqueid.New("product", old)
	if err != nil {
		log.Fatal(err)
	}
	published := before.Encode(42)

	after, err := opaqueid.New("product", next, old)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(after.Decode(published))
	fmt.Println("same token:", after.Encode(42) == published)
	// Output:
	// 42 <nil>
	// same token: false
}

// A handler decodes first, so a guess reaches neither the cache nor the origin.
func ExampleCodec_Decode() {
	products, err := opaqueid.New("product", opaqueid.GenerateKey())
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{token}", func(w http.ResponseWriter, r *http.Request) {
		id, err := products.Decode(r.PathValue("token"))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintln(w, "product", id)
	})

	for _, token := range []string{products.Encode(42), "43"} {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/products/"+token, nil))
		fmt.Print(response.Body)
	}
	// Output:
	// product 42
	// 404 page not found
}
