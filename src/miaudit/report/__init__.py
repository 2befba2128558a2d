"""Tables, figures and the HTML pages of studies and audits."""
