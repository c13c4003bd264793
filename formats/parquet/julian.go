package parquet

import (
	"math"
	"slices"
	"time"

	format "github.com/apache/arrow-go/v18/parquet"

	"warehouse-loader/internal/pgcopy"
)

// findJulian marks the columns whose early days Spark counted in the Julian
// calendar: by default before 3.0, or 3.1 for INT96, and on request since.
func (f *File) findJulian() {
	notes := f.meta.KeyValueMetadata()
	version := notes.FindValue("org.apache.spark.version")
	for i := range f.leaves {
		l := &f.leaves[i]
		changedIn, request := "3.0.0", "org.apache.spark.legacyDateTime"
		if l.column.PhysicalType() == format.Types.Int96 {
			changedIn, request = "3.1.0", "org.apache.spark.legacyINT96"
		}
		if version == nil || *version >= changedIn && !slices.Contains(notes.Keys(), request) {
			continue
		}
		switch {
		case l.form == formDate:
			l.julianDay = 1
		case l.form == formTimestamp && l.instant && l.scale <= 6:
			l.julianDay = 86400 * int64(math.Pow10(l.scale))
		}
	}
}

// toGregorian gives each value, of so many units a day, the date that the Julian calendar showed for it.
func toGregorian(values []int64, unitsPerDay int64) {
	const reform, julianMarch1 = -141427, -719470 // 1582-10-15, and 1 March of the year 0, in days since 1970
	for i, value := range values {
		days := pgcopy.FloorDiv(value, unitsPerDay)
		if days >= reform || days < julianMarch1 {
			continue
		}
		// Counted from March, a leap day is the last of its year.
		year := (4*(days-julianMarch1) + 3) / 1461
		dayOfYear := days - julianMarch1 - 1461*year/4
		same := time.Date(int(year), time.March, 1+int(dayOfYear), 0, 0, 0, 0, time.UTC)
		values[i] += (same.Unix()/86400 - days) * unitsPerDay
	}
}
