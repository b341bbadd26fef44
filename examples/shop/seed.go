package main

import (
	"context"
	"fmt"
	"strings"
)

const (
	seededProducts = 1000
	// The flash sale has few items, and many buyers.
	saleID, saleStock = 1, 50
)

var categories = []string{"boots", "coats", "hats", "umbrellas"}

// seed creates the tables and fills them. It fails if they exist, and so never
// touches anyone's data.
func (db *database) seed(ctx context.Context) error {
	table := ""
	if db.driver == "mysql" {
		table = " CHARACTER SET utf8mb4" // some servers default to Latin-1
	}
	for _, statement := range []string{
		`CREATE TABLE products (id BIGINT PRIMARY KEY, category VARCHAR(40) NOT NULL, slug VARCHAR(60) NOT NULL UNIQUE,
			name VARCHAR(200) NOT NULL, cents INT NOT NULL, stock INT NOT NULL)` + table,
		`CREATE INDEX products_by_price ON products (category, cents, id)`,
		`CREATE TABLE orders (id CHAR(26) PRIMARY KEY, product_id BIGINT NOT NULL)`,
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}

	styles := []string{"Harbour", "Monsoon", "Delta", "Drizzle", "Estuary", "Squall", "Tide"}
	args := []any{saleID, "umbrellas", "storm-proof-umbrella", "Storm-proof umbrella", 99, saleStock}
	for id := saleID + 1; id <= seededProducts; id++ {
		category, name := categories[id%len(categories)], fmt.Sprintf("%s no. %d", styles[id%len(styles)], id)
		slug := strings.ToLower(strings.Replace(name, " no. ", "-", 1))
		args = append(args, id, category, slug, name, 999+id*37%90*100, 1000)
	}
	rows := "(?, ?, ?, ?, ?, ?)" + strings.Repeat(", (?, ?, ?, ?, ?, ?)", seededProducts-1)
	_, err := db.ExecContext(ctx, db.bind("INSERT INTO products (id, category, slug, name, cents, stock) VALUES "+rows), args...)
	return err
}
