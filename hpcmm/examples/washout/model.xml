<?xml version="1.0" encoding="UTF-8"?>
<!-- An mRNA that is made and decays; a drug blocks its synthesis. Amounts are copies and time is in hours. -->
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4">
  <model id="turnover">
    <listOfCompartments>
      <compartment id="cell" size="1"/>
    </listOfCompartments>
    <listOfSpecies>
      <species id="mRNA" compartment="cell" initialAmount="0" hasOnlySubstanceUnits="true"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="k_make" value="120"/>
      <parameter id="k_decay" value="0.6"/>
      <parameter id="K_drug" value="2"/>
      <parameter id="drug" value="0"/>
    </listOfParameters>
    <listOfReactions>
      <reaction id="synthesis" reversible="false">
        <listOfProducts><speciesReference species="mRNA"/></listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><divide/>
              <apply><times/><ci>k_make</ci><ci>K_drug</ci></apply>
              <apply><plus/><ci>K_drug</ci><ci>drug</ci></apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="decay" reversible="false">
        <listOfReactants><speciesReference species="mRNA"/></listOfReactants>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>k_decay</ci><ci>mRNA</ci></apply>
          </math>
        </kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
