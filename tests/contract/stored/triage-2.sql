PRAGMA application_id = 1145329492;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE "inputs" (
   "path" TEXT PRIMARY KEY,
   "stamp" TEXT,
   "rules" TEXT,
   "binaries" INTEGER,
   "problems" TEXT
);
INSERT INTO "inputs" VALUES('/srv/job/logs/a.log','76:1798576527584396527','586c199808269e1b',0,'[]');
CREATE TABLE "logs" (
   "id" INTEGER PRIMARY KEY,
   "input" TEXT REFERENCES "inputs"("path"),
   "member" TEXT,
   "cause" TEXT,
   "confidence" TEXT,
   "signature" TEXT,
   "summary" TEXT,
   "rank" INTEGER,
   "host" TEXT,
   "modified" TEXT,
   "evidence" TEXT,
   "advice" TEXT,
   "details" TEXT,
   "consequences" TEXT,
   "harmless" TEXT
, runs TEXT);
INSERT INTO "logs" VALUES(1,'/srv/job/logs/a.log','','no-interface','high','gloo.no-transport','gloo has no transport to make a network device with.',NULL,NULL,'2026-12-29T20:35:27+00:00','[{"line": 2, "text": "2026-03-01 10:00:00 RuntimeError: unsupported gloo device"}]','["A wrong, lower-case or empty GLOO_DEVICE_TRANSPORT gives this error: `unset GLOO_DEVICE_TRANSPORT`", "A job of one rank needs no network. Skip init_process_group and DDP for it, or run it as `ddp-watch -- COMMAND`, which gives it a group without sockets, with no change to the script."]','{"component": "gloo-transport", "exception": "RuntimeError: unsupported gloo device"}','[]','[]','[{"job": "4711", "start": "2026-03-01T10:00:00", "end": "2026-03-01T10:00:00", "failed_at": "2026-03-01T10:00:00"}]');
CREATE INDEX "idx_logs_input"
    ON "logs" ("input");
CREATE INDEX "idx_logs_cause"
    ON "logs" ("cause");
CREATE INDEX "idx_logs_host"
    ON "logs" ("host");
COMMIT;
