PRAGMA application_id = 1684303938;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE deliveries (
            id TEXT PRIMARY KEY, repository TEXT NOT NULL, number INTEGER NOT NULL,
            deleted_id INTEGER, deleted_login TEXT NOT NULL,
            received REAL NOT NULL, tries INTEGER NOT NULL, due REAL, outcome TEXT);
INSERT INTO "deliveries" VALUES('delivery-1','acme/voice',7,NULL,'',1000.0,0,0.0,NULL);
CREATE INDEX deliveries_due ON deliveries (due);
COMMIT;
