package values_test

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/testenv"
)

// jsonMap is a JSON column type of the usual kind.
type jsonMap map[string]any

func (m jsonMap) Value() (driver.Value, error) { return json.Marshal(m) }
func (m *jsonMap) Scan(column any) error       { return json.Unmarshal(fmt.Appendf(nil, "%s", column), m) }

// Base is exported, since GORM skips an embedded struct that is not.
type Base struct {
	ID        uint           `gorm:"primarykey"`
	CreatedAt time.Time      `json:"created_at"`
	DeletedAt gorm.DeletedAt `json:"-" gorm:"index"`
}

type company struct {
	gorm.Model
	Name string
}

type language struct {
	Base
	Code string
}

type invoice struct {
	Base
	CustomerID uint
	Lines      []map[string]any `gorm:"serializer:json"`
}

type customer struct {
	Base
	Password  string  `json:"-"`
	Settings  jsonMap `gorm:"type:jsonb"`
	CompanyID *uint
	Company   *company
	Invoices  []invoice
	Languages []language `gorm:"many2many:customer_languages"`
}

func TestAGORMModelWorksWithTheLineThatNewProposes(t *testing.T) {
	db, err := gorm.Open(gormpostgres.Open(postgres.Get(t).DSN()), &gorm.Config{Logger: logger.Discard})
	testenv.Check(t, err)
	pool, err := db.DB()
	testenv.Check(t, err)
	defer pool.Close()
	testenv.Check(t, db.AutoMigrate(&company{}, &customer{}, &invoice{}, &language{}))
	row := &customer{
		Password: "hunter2", Settings: jsonMap{"theme": "dark", "limits": []any{1, nil}}, Company: &company{Name: "Acme"},
		Invoices: []invoice{{Lines: []map[string]any{{"sku": "a", "price": 9.5}}}, {}}, Languages: []language{{Code: "en"}},
	}
	testenv.Check(t, db.Create(row).Error)
	testenv.Check(t, db.Delete(&row.Invoices[0]).Error)

	opts := levee.Options[int, *customer]{TTL: time.Hour, Load: func(ctx context.Context, _ int) (*customer, error) {
		c := new(customer)
		return c, db.WithContext(ctx).Unscoped().Preload("Company").Preload("Languages").
			Preload("Invoices", func(db *gorm.DB) *gorm.DB { return db.Order("id") }).First(c, row.ID).Error
	}}
	mentions(t, newError(t, opts), `Keep: []string{"Base.DeletedAt"}, Omit: []string{"customer.Password"},`)
	opts.Keep, opts.Omit = []string{"Base.DeletedAt"}, []string{"customer.Password"}

	want, err := opts.Load(t.Context(), 0)
	testenv.Check(t, err)
	if !want.Invoices[0].DeletedAt.Valid || want.Invoices[0].Lines[0]["price"] != 9.5 || want.Settings["theme"] != "dark" || want.Company == nil || len(want.Languages) != 1 {
		t.Fatalf("GORM loaded %+v", want)
	}
	want.Password = ""
	gives(t, opts, want)
}
