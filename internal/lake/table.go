package lake

// Table is the definition of the table that a dataset came from, in parts. It is never a statement to run.
type Table struct {
	Engine string `json:"engine"`
}
