// One process, so that all the tests share one browser.
import "./entities.js";
import "./messages.js";
import "./deadletters.js";
import "./markup.js";
import "./signin.js";
